// The runtime's stream and event calls.
#include "tests/cuda_emulator/log.h"
#include "tests/cuda_emulator/runtime/capture.h"
#include "tests/cuda_emulator/runtime/queue.h"
#include "tests/cuda_emulator/state.h"

using namespace emulator;

namespace {

/// Its latest record is a step, a place in a capture, or neither.
struct Event {
  int device = 0;
  bool timed = true;
  std::shared_ptr<Step> step = {};
  std::shared_ptr<Capture> capture = {};
  std::set<size_t> captured_tips = {};
};

Handles<cudaEvent_t, Event>& events() { return global<Handles<cudaEvent_t, Event>>(); }

/// The step that the host may ask about; null if the event was never recorded.
std::shared_ptr<Step> recorded_step(cudaEvent_t handle, const char* action) {
  const auto event = events().at(handle);
  if (event->capture) {
    break_capture(*event->capture, cudaErrorCapturedEvent, fmt::format("{} recorded during capture", action));
  }
  check_capture_modes(action);
  return event->step;
}

std::shared_ptr<Stream> stream_for_host(cudaStream_t handle, const char* action) {
  std::shared_ptr<Stream> stream = find_stream(handle);
  check_not_capturing(*stream, action);
  check_capture_modes(action);
  return stream;
}

void wait_for(const std::shared_ptr<Step>& step) {
  ++state().counters.host_synchronisations;
  log_event("wait");
  if (step) finish(step);
  check_no_fault();
}

void check_ready(const std::shared_ptr<Step>& step) {
  const bool ready = !step || poll(step);
  check_no_fault();
  if (!ready) refuse(cudaErrorNotReady, "work is pending");
}

void wait_in_capture(const std::shared_ptr<Stream>& stream, const Event& event) {
  Capture& capture = *event.capture;
  if (capture.ended) refuse(cudaErrorCapturedEvent, "waiting for an event of a capture that has ended");
  if (stream->is_default) {
    break_capture(capture, cudaErrorStreamCaptureImplicit, "the default stream waits for a captured event");
  }
  if (!stream->capture) {
    stream->capture = event.capture;
    capture.streams.push_back(stream);
  } else if (stream->capture != event.capture) {
    break_capture(*stream->capture, cudaErrorStreamCaptureMerge, "waiting for an event of another capture");
  }
  stream->captured_tips.insert(event.captured_tips.begin(), event.captured_tips.end());
}

}  // namespace

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned int flags) {
  return runtime_call(__func__, [&] {
    if (flags > cudaStreamNonBlocking) refuse(cudaErrorInvalidValue, "unknown flags {}", flags);
    *pStream = create_stream(flags != cudaStreamNonBlocking);
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned int flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(pStream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtime_call(__func__, [&] { destroy_stream(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call(__func__,
                      [&] { wait_for(push_step(stream_for_host(stream, "synchronising a stream"))); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    const auto queue = stream_for_host(stream, "querying a stream");
    check_ready(queue->pending.empty() ? nullptr : std::shared_ptr(queue->pending.back()));
  });
}

cudaError_t cudaDeviceSynchronize() {
  return runtime_call(__func__, [&] {
    check_device_not_capturing("synchronising the device");
    ++state().counters.host_synchronisations;
    log_event("wait");
    finish_device(current_device());
    check_no_fault();
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags) {
  return runtime_call(__func__, [&] {
    if (flags != 0) refuse(cudaErrorNotSupported, "flags are not emulated");
    const auto queue = find_stream(stream);
    const auto awaited = events().at(event);
    if (awaited->capture) return wait_in_capture(queue, *awaited);
    if (!awaited->step) return;
    if (queue->capture) {
      break_capture(*queue->capture, cudaErrorStreamCaptureIsolation,
                    "waiting during capture for an event recorded outside it");
    }
    push_step(queue, {}, 0, {awaited->step});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned int flags) {
  return runtime_call(__func__, [&] {
    if ((flags & ~unsigned{cudaEventBlockingSync | cudaEventDisableTiming}) != 0) {
      refuse(cudaErrorNotSupported, "flags {} are not emulated", flags);
    }
    const bool timed = (flags & cudaEventDisableTiming) == 0;
    *event = events().add(std::make_shared<Event>(Event{current_device(), timed}));
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call(__func__, [&] { events().remove(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    const auto recorded = events().at(event);
    const auto queue = find_stream(stream);
    if (recorded->device != queue->device) {
      refuse(cudaErrorInvalidResourceHandle, "the event is on device {}, but the stream is on device {}",
             recorded->device, queue->device);
    }
    recorded->capture = queue->capture;
    recorded->captured_tips = queue->captured_tips;
    recorded->step = queue->capture ? nullptr : push_step(queue);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtime_call(__func__, [&] { check_ready(recorded_step(event, "querying an event")); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call(__func__, [&] { wait_for(recorded_step(event, "synchronising an event")); });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return runtime_call(__func__, [&] {
    const auto first = recorded_step(start, "timing an event");
    const auto last = recorded_step(end, "timing an event");
    if (!first || !last || !events().at(start)->timed || !events().at(end)->timed) {
      refuse(cudaErrorInvalidResourceHandle, "both events must be recorded, with timing");
    }
    if (first->stream->device != last->stream->device) {
      refuse(cudaErrorInvalidResourceHandle, "the events are on different devices");
    }
    if (!first->done || !last->done) refuse(cudaErrorNotReady, "an event has not been reached");
    *ms = static_cast<float>(last->finish_time - first->finish_time) / 1e6F;
  });
}
