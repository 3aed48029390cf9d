wick_public_headers(activation.h batch_norm.h conv.h dropout.h flatten.h fusing_layer.h infer.h init.h lambda.h linear.h
                    module.h module_list.h pool.h record.h sequential.h upsample.h weighted.h)
target_sources(wick PRIVATE
  activation.cpp batch_norm.cpp class_names.cpp conv.cpp conv_norm_pair.cpp dropout.cpp flatten.cpp init.cpp lambda.cpp layer_call.cpp
  linear.cpp load_state_dict.cpp module.cpp module_list.cpp pool.cpp record.cpp repr.cpp sequential.cpp summary.cpp
  unregistered.cpp upsample.cpp weighted.cpp)
add_subdirectory(models)
