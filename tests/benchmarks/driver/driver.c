/* Usage: driver LIBRARY FUNCTION DATA DATA DATA COUNT ELEMENT_BYTES CALLS
   Prints the core cycles that the function takes for an element, on data in the first-level cache.
   The data is made anew for every so many calls. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

enum { BYTES = 32768, TURNS = 201, ADDS = 20000 };
typedef void Kernel(void *, void *, void *, long, int, float);

static uint64_t next(void) {
    static uint64_t x = 88172645463325252;
    x ^= x << 13, x ^= x >> 7, x ^= x << 17;
    return x;
}

static void fill(char *array, const char *kind, long bytes, long count) {
    uint32_t *words = (uint32_t *)array;
    for (long i = 0; i < bytes / 4 && *kind != '-'; i++) words[i] = next() >> 16;
    if (!strcmp(kind, "nibbles")) for (long i = 0; i < bytes; i++) array[i] &= 15;
    if (!strcmp(kind, "indices")) for (long i = 0; i < bytes / 4; i++) words[i] &= 1023;
    if (!strcmp(kind, "nonzero")) for (long i = 0; i < bytes / 4; i++) words[i] |= 1;
    if (!strcmp(kind, "floats")) for (long i = 0; i < bytes / 4; i++) ((float *)array)[i] = (int)words[i] / 2e9;
    if (!strcmp(kind, "string")) for (long i = 0; i <= count; i++) array[i] = i < count ? array[i] | 1 : 0;
    if (!strcmp(kind, "links")) for (long i = 0; i < 128; i++) ((char **)array)[8 * i] = array + (i + 37) % 128 * 64;
}

static double now(void) {
    _mm_lfence();
    uint64_t ticks = __rdtsc();
    _mm_lfence();
    return ticks;
}

static double ticks_per_cycle(void) {
    long x = 1;
    double start = now();
    for (int i = 0; i < ADDS / 100; i++) __asm__ volatile(".rept 100; add %0, %0; .endr" : "+r"(x));
    return (now() - start) / ADDS;
}

static int by_size(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

int main(int argc, char **argv) {
    Kernel *kernel = (Kernel *)dlsym(dlopen(argv[1], RTLD_NOW), argv[2]);
    long count = atol(argv[6]), size = atol(argv[7]), calls = atol(argv[8]);
    char *memory = aligned_alloc(4096, 4 * BYTES);
    char *arrays[] = {memory, memory + BYTES + 2048, memory + 2 * BYTES + 3072};
    memset(memory, 0, 4 * BYTES);
    double cycles[TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        /* A call on half of the elements is taken from one on all, so that its fixed cost cancels. */
        double ticks[2];
        for (int is_whole = 0; is_whole < 2; is_whole++) {
            long n = count / (2 - is_whole), bytes = count * size > 8192 ? count * size : 8192;
            for (int i = 2; i >= 0; i--) fill(arrays[i], argv[3 + i], bytes, n);
            double start = now();
            for (int i = 0; i < calls; i++) kernel(arrays[0], arrays[1], arrays[2], n, 0, 0.001f);
            ticks[is_whole] = now() - start;
        }
        cycles[turn] = (ticks[1] - ticks[0]) / ticks_per_cycle() / calls / (count / 2);
    }
    qsort(cycles, TURNS, sizeof *cycles, by_size);
    printf("%f\n", cycles[TURNS / 2]);
}
