#pragma once

#include <ebb/tensor/tensor.hpp>
#include <map>
#include <string>

namespace ebb {

/// Named tensors, as state_dict() gives them and files hold them.
using StateDict = std::map<std::string, Tensor>;

/// What check_state_dict() gives: each reason that a state cannot be loaded, starting with the tensor's name.
using StateProblems = std::vector<std::string>;

}  // namespace ebb
