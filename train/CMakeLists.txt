wick_public_headers(
  checkpoint.h classifier.h early_stopping.h flags.h metrics.h photos.h population.h preprocessing.h program.h run.h
  capacity.h summary_writer.h task.h trainer.h)
target_sources(wick PRIVATE
  checkpoint.cpp classifier.cpp command_line.cpp early_stopping.cpp flags.cpp interrupt.cpp last_batch.cpp metrics.cpp
  out_folder.cpp photos.cpp preprocessing.cpp program.cpp quirks.cpp run.cpp run_checks.cpp summary_writer.cpp
  trainer.cpp checkpoint/dataset_fingerprint.cpp checkpoint/format_1_photos.cpp checkpoint/initial_state.cpp
  checkpoint/model_modes.cpp checkpoint/resume.cpp checkpoint/run_state.cpp checkpoint/stored_head.cpp
  checkpoint/stored_run.cpp checkpoint/stored_settings.cpp
  capacity.cpp checkpoint/seen_photos.cpp checkpoint/trained_model.cpp logs/loss_queue.cpp logs/metrics_file.cpp logs/profile.cpp
  logs/run_log.cpp logs/tensorboard_file.cpp logs/report/axis.cpp logs/report/chart.cpp logs/report/confusion.cpp
  logs/report/page.cpp logs/report/text.cpp population/exploit_explore.cpp population/scheduler.cpp
  population/search.cpp population/search_state.cpp)
target_sources(wick PRIVATE
  logs/report/class_table.cpp logs/report/mistakes.cpp logs/report/thumbnails.cpp metrics/by_class.cpp
  metrics/grad_cam.cpp metrics/multilabel.cpp metrics/over_ranks.cpp)
wick_public_headers(accumulate.h model_ema.h param_groups.h)
target_sources(wick PRIVATE accumulate.cpp layer_depths.cpp model_ema.cpp param_groups.cpp)
wick_public_headers(onnx.h)
target_sources(wick PRIVATE onnx.cpp)
target_include_directories(wick SYSTEM PRIVATE ${WICK_PROTOZERO_INCLUDE})
