// How many workers a loader of image files takes unless it is told.
#pragma once

namespace wick::data {

/// There is one for each CPU thread, or for each of the cores given below, up to 16.
int default_workers();
/// A rank that has more cores than threads gives their number; any other gives 0.
void set_cores_for_workers(int cores);

}  // namespace wick::data
