#pragma once

#include "pymcts/table.h"

namespace pymcts {

// The travelling salesman game, with states that have room for `cities`.
const GameTable& tsp_table(int cities);

}  // namespace pymcts
