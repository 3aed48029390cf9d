wick_add_tests(optim clip_test.cpp model_ema_test.cpp optimizer_test.cpp schedule_resume_test.cpp schedule_test.cpp
               state_dict_test.cpp)
wick_test_gpu_targets(optim)
wick_test_instruction_sets(optim -*/cuda_*)
