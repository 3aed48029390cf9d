wick_public_headers(data_parallel.h distributed_optimizer.h launch.h world.h)
target_sources(wick PRIVATE
  data_parallel.cpp distributed_optimizer.cpp host_collectives.cpp init.cpp launch.cpp process_group.cpp
  rank_zero_first.cpp ring_all_reduce.cpp sync_batch_norm.cpp world.cpp
  data_parallel/bucket_schedule.cpp data_parallel/buckets.cpp data_parallel/coalesced_broadcast.cpp
  data_parallel/reducer.cpp data_parallel/replica_checks.cpp
  launcher/local_job.cpp launcher/process.cpp launcher/signal_forwarder.cpp
  monitor/call_history.cpp monitor/collective_call.cpp monitor/heartbeat.cpp monitor/liveness_socket.cpp
  monitor/monitor.cpp
  rendezvous/environment.cpp rendezvous/rendezvous.cpp rendezvous/topology.cpp
  store/socket.cpp store/store.cpp store/store_protocol.cpp store/store_server.cpp store/store_table.cpp)

if(WICK_HAS_GLOO)
  target_sources(wick PRIVATE cpu/gloo_backend.cpp cpu/gloo_context.cpp cpu/gloo_port.cpp cpu/work_queue.cpp)
  target_include_directories(wick SYSTEM PRIVATE ${WICK_GLOO_INCLUDE})
  target_link_libraries(wick PRIVATE ${WICK_GLOO_LIBRARY} ${CMAKE_DL_LIBS})
else()
  target_sources(wick PRIVATE cpu/no_gloo.cpp)
endif()

if(WICK_HAS_NCCL)
  target_sources(wick PRIVATE cuda/communicator.cpp cuda/nccl_backend.cpp cuda/shutdown_thread.cpp cuda/watchdog.cpp)
  target_include_directories(wick SYSTEM PRIVATE ${WICK_NCCL_INCLUDE})
  wick_loads_later(${WICK_NCCL_LIBRARY})
else()
  target_sources(wick PRIVATE cuda/no_nccl.cpp)
endif()
