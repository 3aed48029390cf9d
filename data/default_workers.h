// How many workers a loader of image files takes unless it is told.
#pragma once

namespace wick::data {

/// One for each CPU thread, or for each of the cores given below, up to 16.
int default_workers();
/// For a rank that has more cores than threads; 0 if it has not.
void set_cores_for_workers(int cores);

}  // namespace wick::data
