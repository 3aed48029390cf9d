// Stacks to switch between, on Boost.Context's bare switch. Its own fiber class unwinds a stack that is given
// up, which a kernel that has faulted cannot do.
#pragma once

#include <boost/context/detail/fcontext.hpp>

#include <cstddef>

namespace emulator {

class Fiber {
 public:
  /// Stands for the stack of a host thread.
  Fiber() = default;
  /// Has a stack of its own, for the life of the process. `entry` must not return.
  explicit Fiber(void (*entry)());

  /// Forgets what is on the stack: the next switch here enters afresh.
  void restart();
  /// Leaves this fiber, which must be the running one, until something switches back.
  void switch_to(Fiber& next);

 private:
  static void enter(boost::context::detail::transfer_t transfer);
  void arrive(boost::context::detail::transfer_t transfer);

  boost::context::detail::fcontext_t context_ = nullptr;
  void (*entry_)() = nullptr;
  const void* stack_ = nullptr;
  size_t stack_size_ = 0;
  [[maybe_unused]] void* fake_stack_ = nullptr;  ///< AddressSanitizer's.
};

}  // namespace emulator
