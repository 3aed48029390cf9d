// The first meeting of a job's ranks, in a store that may still hold the keys of earlier ones.
//
// No variable can keep those apart: torchrun's count of restarts differs between machines, and a script may
// run one program after another. So each rank takes a ticket, which is always new, and rank 0 answers every
// open ticket with the number of this meeting. Only the living reply.
#pragma once

#include "wick/dist/rendezvous/environment.h"
#include "wick/dist/rendezvous/rendezvous.h"

namespace wick::dist {

/// Returns once every rank has called it. The store must be served by then.
Rendezvous meet_ranks(const JobEnvironment& job, Seconds timeout);

}  // namespace wick::dist
