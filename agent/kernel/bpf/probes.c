// One object holds every program, so that they share their maps. A program's
// name starts with its subject, and the loader leaves out whole subjects.
#include "disk.h"
#include "members.h"
#include "sched.h"
#include "sockets.h"
#include "transfers.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
