#pragma once

#include "base/local_socket.h"
