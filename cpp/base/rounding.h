// The one place where the floating-point environment changes.
#pragma once

#include <cfenv>

namespace ivmf {

// Rounds upward in the calling thread until the end of the scope. It starts from the default
// environment because another library may have switched on flush-to-zero, which breaks enclosures.
class RoundUpward {
 public:
  RoundUpward() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
    std::fesetround(FE_UPWARD);
  }
  ~RoundUpward() { std::fesetenv(&saved_); }

  RoundUpward(const RoundUpward&) = delete;
  RoundUpward& operator=(const RoundUpward&) = delete;

 private:
  std::fenv_t saved_;
};

}  // namespace ivmf
