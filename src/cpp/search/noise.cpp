#include "search/noise.h"

#include <algorithm>
#include <numbers>
#include <vector>

namespace pymcts {
namespace {

constexpr double kConcentration = 10.83;  // KataGo's: 0.03 for each point of a Go board

double draw_normal(Random& random) {
  const double radius = std::sqrt(-2 * std::log(random.uniform()));
  return radius * std::cos(2 * std::numbers::pi * random.uniform());
}

// Marsaglia and Tsang's method for shape alpha + 1, scaled down to shape alpha. It returns the
// logarithm, because at a small alpha the draws themselves all underflow to zero.
double draw_log_gamma(double alpha, Random& random) {
  const double d = alpha + 2. / 3;
  while (true) {
    const double x = draw_normal(random);
    const double root = 1 + x / std::sqrt(9 * d);
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = random.uniform();
    // The first test implies the second, and usually saves its logarithms.
    if (u < 1 - 0.0331 * x * x * x * x || std::log(u) < x * x / 2 + d * (1 - v + std::log(v))) {
      return std::log(d * v) + std::log(random.uniform()) / alpha;
    }
  }
}

}  // namespace

void draw_dirichlet(double alpha, std::span<double> out, Random& random) {
  for (double& share : out) share = draw_log_gamma(alpha, random);
  const double largest = std::ranges::max(out);
  double total = 0;
  for (double& share : out) total += share = std::exp(share - largest);
  for (double& share : out) share /= total;
}

void Dirichlet::mix_into(std::span<double> probabilities, double value, Random& random) const {
  std::vector<double> noise(probabilities.size());
  draw_dirichlet(alpha.value_or(kConcentration / static_cast<double>(noise.size())), noise, random);
  const double share =
      std::lerp(losing_weight.value_or(weight), weight, (std::clamp(value, -1., 1.) + 1) / 2);
  for (size_t i = 0; i < noise.size(); ++i) {
    probabilities[i] = (1 - share) * probabilities[i] + share * noise[i];
  }
}

}  // namespace pymcts
