wick_public_headers(
  activation.h attention.h batch_norm.h checkpoint.h conv.h conv_forms.h dropout.h embedding.h flatten.h fusing_layer.h
  infer.h inference.h init.h lambda.h linear.h module.h module_list.h normalization.h pool.h record.h sequential.h shuffle.h
  upsample.h weighted.h)
target_sources(wick PRIVATE
  activation.cpp attention.cpp batch_norm.cpp checkpoint.cpp class_names.cpp conv.cpp conv_forms.cpp conv_norm_pair.cpp conv_pool_pair.cpp
  dropout.cpp embedding.cpp flatten.cpp inference.cpp init.cpp lambda.cpp layer_call.cpp linear.cpp load_state_dict.cpp module.cpp
  module_list.cpp normalization.cpp pool.cpp record.cpp repr.cpp sequential.cpp summary.cpp unregistered.cpp
  upsample.cpp weighted.cpp)
wick_public_headers(onnx.h)
target_sources(wick PRIVATE onnx.cpp)
target_sources(wick PRIVATE state_part.cpp weights_file.cpp)
add_subdirectory(models)
