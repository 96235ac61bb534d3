#pragma once

#include <cstdint>
#include <vector>

#include "engine/query.h"

namespace pymcts {

// An evaluator's answer to a batch: [rows, actions] and [rows, Game::value_size].
template <class Real>
struct Reply {
  const Real* policies;  // logits if float; probabilities, used as they are, if double
  const Real* values;
};

// The leaves that wait for one call of the evaluator.
//
// Each tree that takes part owns a range of *places*, and writes its queries and their observations
// there. No thread waits for another to learn where a row goes, and the order is always the same.
class Batch {
 public:
  struct Part {
    int slot;
    int first;
    int capacity;
    int waiting = 0;    // requests, from `first` on
    bool over = false;  // its task has ended
  };

  // What the serial steps need of a waiting query, kept compact so that they stay quick.
  struct Request {
    uint64_t key = 0;
    float* record = nullptr;  // where the cache wants the answer
    int place = 0;
    int row = 0;
    uint32_t record_size = 0;
    bool merged = false;  // shares the row of an earlier request
  };

  Batch(const Game& game, int places);

  void add_part(int slot, int capacity);
  // Gives each request a row, with none for duplicates if `merge`, and closes the gaps.
  void assign_rows(bool merge);
  void clear();

  float* observation(int place) const { return observations + place * game_->observation_size; }
  std::span<Request> requests(const Part& part) {
    return std::span(requests_).subspan(part.first, part.capacity);
  }
  std::span<Request> waiting(const Part& part) { return requests(part).first(part.waiting); }

  float* observations = nullptr;  // [places, observation]; the caller's memory
  std::vector<Query> queries;     // by place
  std::vector<Part> parts;
  int rows = 0;

 private:
  Request* find_equal(Request& request);

  const Game* game_;
  // In each part's range: the waiting requests, then the free places.
  std::vector<Request> requests_;
  std::vector<Request*> by_key_;  // an open-addressed table of this batch's distinct requests
  std::vector<int> row_of_;       // by place; -1 if it holds no distinct request
};

}  // namespace pymcts
