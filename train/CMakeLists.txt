wick_public_headers(checkpoint.h classifier.h early_stopping.h flags.h metrics.h photos.h population.h program.h
                    run.h summary_writer.h task.h trainer.h)
target_sources(wick PRIVATE
  checkpoint.cpp classifier.cpp command_line.cpp early_stopping.cpp event_file.cpp first_state.cpp flags.cpp
  last_batch.cpp format_1_data.cpp interrupt.cpp metrics.cpp metrics_file.cpp stored_head.cpp model_switches.cpp
  out_folder.cpp photos.cpp profile.cpp program.cpp progress.cpp resume.cpp run.cpp run_checks.cpp run_log.cpp
  quirks.cpp run_state.cpp sample_record.cpp share.cpp step_queue.cpp stored_run.cpp summary_writer.cpp trainer.cpp
  population/record.cpp population/rule.cpp population/search.cpp population/turns.cpp
  report/axis.cpp report/chart.cpp report/confusion.cpp report/page.cpp report/text.cpp)
