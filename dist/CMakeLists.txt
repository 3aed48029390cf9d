wick_public_headers(data_parallel.h launch.h world.h)
target_sources(wick PRIVATE environment.cpp launch.cpp local_job.cpp process.cpp rendezvous.cpp roll_call.cpp
                            seating.cpp signal_queue.cpp socket.cpp store.cpp store_protocol.cpp
                            store_server.cpp store_table.cpp)
target_sources(wick PRIVATE call.cpp init.cpp job.cpp ledger.cpp lifeline.cpp monitor.cpp report.cpp ring.cpp
                            world.cpp)

if(WICK_HAS_GLOO)
  target_sources(wick PRIVATE gloo_context.cpp gloo_engine.cpp lane.cpp)
  target_include_directories(wick SYSTEM PRIVATE ${WICK_GLOO_INCLUDE})
  target_link_libraries(wick PRIVATE ${WICK_GLOO_LIBRARY})
else()
  target_sources(wick PRIVATE no_gloo.cpp)
endif()

if(WICK_HAS_NCCL)
  target_sources(wick PRIVATE cuda/communicator.cpp cuda/nccl_engine.cpp cuda/watchdog.cpp)
  target_include_directories(wick SYSTEM PRIVATE ${WICK_NCCL_INCLUDE})
  wick_loads_later(${WICK_NCCL_LIBRARY})
else()
  target_sources(wick PRIVATE no_nccl.cpp)
endif()

wick_public_headers(distributed_optimizer.h)
target_sources(wick PRIVATE
  agreement.cpp bucketer.cpp buckets.cpp data_parallel.cpp distributed_optimizer.cpp parcel.cpp sync_batch_norm.cpp
  timetable.cpp)
