wick_public_headers(data_parallel.h launch.h world.h)
target_sources(wick PRIVATE environment.cpp launch.cpp local_job.cpp process.cpp rendezvous.cpp roll_call.cpp
                            seating.cpp signal_queue.cpp socket.cpp store.cpp store_protocol.cpp
                            store_server.cpp store_table.cpp)
