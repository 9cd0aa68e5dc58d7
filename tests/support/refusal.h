#pragma once

#include <gtest/gtest.h>

#include <string>

#include "elman/error.h"

namespace elman {

/// The message of the Error that `action` throws, which must be of this kind and one line long.
template <class Action>
std::string refusal_of(Action&& action, Error::Kind kind = Error::Kind::bad_input) {
  try {
    action();
  } catch (const Error& error) {
    std::string message = error.what();
    EXPECT_EQ(error.kind(), kind) << message;
    EXPECT_EQ(message.find('\n'), std::string::npos) << message;
    return message;
  }
  ADD_FAILURE() << "no error was thrown";
  return "";
}

}  // namespace elman
