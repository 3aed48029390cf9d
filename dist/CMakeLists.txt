wick_public_headers(data_parallel.h launch.h world.h)
