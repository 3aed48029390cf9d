wick_public_headers(data_parallel.h distributed_optimizer.h launch.h world.h)
target_sources(wick PRIVATE
  data_parallel.cpp distributed_optimizer.cpp init.cpp job.cpp launch.cpp rank_zero_first.cpp ring.cpp
  sync_batch_norm.cpp world.cpp
  launcher/environment.cpp launcher/local_job.cpp launcher/process.cpp launcher/relay.cpp launcher/rendezvous.cpp
  launcher/roll_call.cpp launcher/seating.cpp launcher/signal_queue.cpp
  replicas/agreement.cpp replicas/bucketer.cpp replicas/buckets.cpp replicas/drift.cpp replicas/parcel.cpp
  replicas/timetable.cpp
  store/socket.cpp store/store.cpp store/store_protocol.cpp store/store_server.cpp store/store_table.cpp
  watch/call.cpp watch/ledger.cpp watch/lifeline.cpp watch/monitor.cpp watch/report.cpp)

if(WICK_HAS_GLOO)
  target_sources(wick PRIVATE cpu/gloo_context.cpp cpu/gloo_engine.cpp cpu/gloo_port.cpp cpu/lane.cpp)
  target_include_directories(wick SYSTEM PRIVATE ${WICK_GLOO_INCLUDE})
  target_link_libraries(wick PRIVATE ${WICK_GLOO_LIBRARY} ${CMAKE_DL_LIBS})
else()
  target_sources(wick PRIVATE cpu/no_gloo.cpp)
endif()

if(WICK_HAS_NCCL)
  target_sources(wick PRIVATE cuda/closer.cpp cuda/communicator.cpp cuda/nccl_engine.cpp cuda/watchdog.cpp)
  target_include_directories(wick SYSTEM PRIVATE ${WICK_NCCL_INCLUDE})
  wick_loads_later(${WICK_NCCL_LIBRARY})
else()
  target_sources(wick PRIVATE cuda/no_nccl.cpp)
endif()
