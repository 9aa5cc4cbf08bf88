// Applies rows of stimulus to a CXXRTL design. design.cc and columns.h are generated.
#include <cstdint>
#include <utility>

#include <cxxrtl/cxxrtl.h>

#ifndef WAVEFORM
// CXXRTL commits a register only if it changed. That branch is mispredicted and halves the speed.
#define DEFINE_COMMIT(n) \
  template <> template <> inline bool cxxrtl::wire<n>::commit(cxxrtl::observer &) { return curr = next, false; }
#define DEFINE_COMMITS(n) \
  DEFINE_COMMIT(n + 1) DEFINE_COMMIT(n + 2) DEFINE_COMMIT(n + 3) DEFINE_COMMIT(n + 4)
DEFINE_COMMITS(0) DEFINE_COMMITS(4) DEFINE_COMMITS(8) DEFINE_COMMITS(12)
DEFINE_COMMITS(16) DEFINE_COMMITS(20) DEFINE_COMMITS(24) DEFINE_COMMITS(28)
#endif

#include "columns.h"
#include "design.cc"
#ifdef WAVEFORM
#include <cxxrtl/cxxrtl_vcd.h>
#endif

struct Simulation {
  cxxrtl_design::p_harness top;
#ifdef WAVEFORM
  cxxrtl::vcd_writer writer;
  cxxrtl::debug_items items;
  std::string vcd;
  uint64_t time_ns = 0;

  Simulation() {
    top.debug_info(&items, nullptr, "harness ");
    writer.timescale(1, "ns");
    writer.add_without_memories(items);
  }

  void run_half_period(bool level) {
    top.p_clk.set(level);
    top.step();
    top.eval();
    writer.sample(time_ns);
    time_ns += 5;
  }
#endif
};

#define SET_INPUT(i) top.p_i##i.set<uint32_t>(*stimulus++);
#define GET_OUTPUT(i) *observed++ = top.p_o##i.get<uint32_t>();

extern "C" {
Simulation *create_simulation() { return new Simulation; }
void destroy_simulation(Simulation *simulation) { delete simulation; }

// Returns the VCD text of these clocks, or null if the design has a combinational loop.
const char *run_clocks(Simulation *simulation, size_t clock_count, const uint32_t *stimulus,
                       uint32_t *observed) {
  auto &top = simulation->top;
#ifdef WAVEFORM
  while (clock_count--) {
    INPUTS(SET_INPUT)
    simulation->run_half_period(false);
    OUTPUTS(GET_OUTPUT)
    simulation->run_half_period(true);
  }
  simulation->vcd = std::exchange(simulation->writer.buffer, {});
  return simulation->vcd.c_str();
#else
  // One evaluation gives both the outputs before the edge and the state after it.
  cxxrtl::observer null_observer;
  top.p_clk.set(true);
  while (clock_count--) {
    INPUTS(SET_INPUT)
    top.prev_p_clk.set(false);
    if (!top.eval()) return nullptr;
    OUTPUTS(GET_OUTPUT)
    top.commit(null_observer);
  }
  return "";
#endif
}
}
