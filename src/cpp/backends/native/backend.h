#pragma once

#include <memory>
#include <utility>

#include "backends/native/net.h"
#include "backends/observation.h"

namespace pymcts {

// Runs a net in the engine's workers.
class NativeNetBackend final : public ObservationBackend {
 public:
  NativeNetBackend(const Game& game, bool canonical, std::shared_ptr<const native::Net> net)
      : ObservationBackend(game, canonical, Numbers::kFloats, Mode::kBatchesInWorkers,
                           net->rows_per_call()),
        game_(game),
        net_(std::move(net)) {}

  void evaluate(const Rows& rows) const override {
    const size_t count = rows.requests.size();
    net_->evaluate({reinterpret_cast<const float*>(rows.inputs), count * game_.observation_size},
                   {count,
                    {rows.logits, count * game_.spec.num_actions},
                    {rows.values, count * game_.value_size}},
                   [&](size_t row) { return rows.requests[row]->reply_columns(); });
  }

 private:
  const Game& game_;
  std::shared_ptr<const native::Net> net_;
};

}  // namespace pymcts
