// A Python communicator as the core's Ranks.
#pragma once

#include <memory>
#include <optional>

#include "algorithms/processes.h"
#include "bindings/arrays.h"

namespace ivmf {

// The caller keeps `group` alive. None gives no Ranks.
inline std::optional<Ranks> ranks_of(py::handle group) {
  if (group.is_none()) return {};
  const Index rank = group.attr("rank").cast<Index>(), size = group.attr("size").cast<Index>();
  require(0 <= rank && rank < size, "the rank is not one of the group's");
  // `due` gives the number of records that must come back, or -1 for any.
  const auto collective = [group](const char* name, auto due) {
    return [=](Records records) {
      const py::gil_scoped_acquire acquire;
      const Index width = records.width, count = due(records.count);
      // The array owns its numbers, as a send that was interrupted may still read them.
      auto* held = new Records(std::move(records));
      const py::capsule owner(held, [](void* each) { delete static_cast<Records*>(each); });
      const py::array answer =
          group.attr(name)(py::array_t<double>({held->count, width}, (*held)[0], owner));
      Records result(count < 0 ? answer.shape(0) : count, width);
      std::copy_n(contiguous<const double>(answer, {result.count, width}), answer.size(),
                  result[0]);
      return result;
    };
  };
  const auto same = [](Index count) { return count; };
  const auto share = [=](Index count) { return count * (rank + 1) / size - count * rank / size; };
  const auto any = [](Index) { return Index{-1}; };
  return Ranks{rank,
               size,
               collective("sum", same),
               collective("reduce_scatter", share),
               collective("concatenate", any),
               collective("pass_on", any)};
}

}  // namespace ivmf
