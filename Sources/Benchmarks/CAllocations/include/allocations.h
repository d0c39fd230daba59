// Counts the heap allocations of the whole process, by standing in for glibc's allocation functions.
#pragma once

/// Starts counting from zero. Counting makes threads contend, so it is off while anything is timed.
void allocations_start(void);

/// Stops counting and gives the count. It is 0 without glibc, and under a sanitizer.
long allocations_stop(void);
