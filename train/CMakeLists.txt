wick_public_headers(checkpoint.h flags.h metrics.h program.h run.h summary_writer.h trainer.h)
target_sources(wick PRIVATE checkpoint.cpp command_line.cpp flags.cpp foresee.cpp interrupt.cpp metrics.cpp
                            metrics_file.cpp out_folder.cpp program.cpp progress.cpp resume.cpp run.cpp run_log.cpp
                            run_state.cpp share.cpp step_queue.cpp trainer.cpp)
target_sources(wick PRIVATE event_file.cpp summary_writer.cpp report/axis.cpp report/chart.cpp report/confusion.cpp
                            report/page.cpp report/text.cpp)
target_link_libraries(wick PRIVATE CLI11::CLI11)
target_sources(wick PRIVATE profile.cpp)

wick_public_headers(population.h)
target_sources(wick PRIVATE population/record.cpp population/rule.cpp population/search.cpp population/turns.cpp)
