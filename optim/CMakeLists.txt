wick_public_headers(adam.h clip.h fused.h muon.h optimizer.h rmsprop.h schedule.h sgd.h)
target_sources(wick PRIVATE
  adam.cpp check.cpp clip.cpp fused.cpp group.cpp muon.cpp optimizer.cpp rates.cpp rmsprop.cpp schedule.cpp
  schedule_list.cpp sgd.cpp whole_state.cpp cpu/kernels.cpp)
if(WICK_HAS_CUDA)
  target_sources(wick PRIVATE cuda/kernels.cu)
endif()
