/* Loops for driver_agreement.py. Each takes up to three arrays, a count and a limit, in that order.
   The comment above each gives: the group of variants that it is ranked in; what the driver puts in each
   array; the most bytes that an element takes in any of them, or 0 if it walks none; and the count. */
#include <stdint.h>
#include <string.h>

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;
#define ROLLED _Pragma("GCC unroll 1")
#define R restrict

// hash: bytes - - 1 8192
u64 fnv(const u8 *a, void *b, void *c, long n) {
    u64 h = 0xcbf29ce484222325;
    for (long i = 0; i < n; i++) h = (h ^ a[i]) * 0x100000001b3;
    return h;
}
// hash: bytes - - 1 8192
u32 times33(const u8 *a, void *b, void *c, long n) {
    u32 h = 5381;
    for (long i = 0; i < n; i++) h = h * 33 + a[i];
    return h;
}
// hash: bytes bytes - 1 8192
u32 table_crc(const u8 *a, const u32 *b, void *c, long n) {
    u32 h = ~0u;
    for (long i = 0; i < n; i++) h = b[(h ^ a[i]) & 255] ^ h >> 8;
    return h;
}
// mix: bytes - - 8 2048
u64 word_mix(const u64 *a, void *b, void *c, long n) {
    u64 h = 1;
    for (long i = 0; i < n; i++) {
        u64 k = a[i] * 0x87c37b91114253d5;
        h ^= (k << 31 | k >> 33) * 0x4cf5ad432745937f;
        h = (h << 27 | h >> 37) * 5 + 0x52dce729;
    }
    return h;
}
// digits: bytes - - 1 8192
u64 decimal(const u8 *a, void *b, void *c, long n) {
    u64 v = 0;
    for (long i = 0; i < n; i++) v = v * 10 + (a[i] - '0');
    return v;
}
// lines: bytes - - 1 2048
long line_starts(const u8 *a, u32 *b, void *c, long n) {
    long j = 0;
    for (long i = 0; i < n; i++) if (a[i] == '\n') b[j++] = i;
    return j;
}
// varint: bytes - - 1 2048
long varints(const u8 *a, u64 *b, void *c, long n) {
    long j = 0;
    u64 v = 0;
    for (long i = 0; i < n; i++) {
        v = v << 7 | (a[i] & 127);
        if (a[i] < 128) b[j++] = v, v = 0;
    }
    return j;
}
// automaton: bytes nibbles - 1 8192
u32 automaton(const u8 *a, const u8 (*b)[16], void *c, long n) {
    u32 state = 0;
    for (long i = 0; i < n; i++) state = b[state][a[i] & 15];
    return state;
}
// find: nonzero - - 4 4096
long find_int(const int *a, void *b, void *c, long n, int t) {
    for (long i = 0; i < n; i++) if (a[i] == t) return i;
    return -1;
}
// length: string - - 1 8192
u32 string_sum(const u8 *a) {
    u32 s = 0;
    while (*a) s = (s << 1) + *a++;
    return s;
}
// maximum: bytes - - 4 4096
long where_most(const int *a, void *b, void *c, long n) {
    long at = 0;
    int most = a[0];
    for (long i = 0; i < n; i++) if (a[i] > most) most = a[i], at = i;
    return at;
}
// filter: bytes - - 4 2048
long filter_branch(const int *a, int *b, void *c, long n, int t) {
    long j = 0;
    for (long i = 0; i < n; i++) if (a[i] > t) b[j++] = a[i];
    return j;
}
// filter: bytes - - 4 2048
long filter_flat(const int *a, int *b, void *c, long n, int t) {
    long j = 0;
    for (long i = 0; i < n; i++) { int v = a[i]; b[j] = v; j += v > t; }
    return j;
}
// split: floats - - 4 2048
long split_floats(const float *a, float *b, float *c, long n, float t) {
    long j = 0, k = 0;
    for (long i = 0; i < n; i++) if (a[i] < t) b[j++] = a[i] * 2; else c[k++] = a[i] + 1;
    return j;
}
// count: bytes - - 4 4096
long count_above(const int *a, void *b, void *c, long n, int t) {
    int j = 0;
    for (long i = 0; i < n; i++) j += a[i] > t;
    return j;
}
// histogram: bytes bytes - 1 8192
void histogram(const u8 *a, u32 *b, void *c, long n) {
    for (long i = 0; i < n; i++) b[a[i]]++;
}
// histogram: bytes bytes - 1 8192
void histogram_nibbles(const u8 *a, u32 *b, void *c, long n) {
    for (long i = 0; i < n; i++) { u8 v = a[i]; b[v & 15]++; b[16 + (v >> 4)]++; }
}
// buckets: bytes bytes - 4 4096
void hashed_buckets(const u32 *a, u32 *b, void *c, long n) {
    for (long i = 0; i < n; i++) b[a[i] * 2654435761u >> 22]++;
}
// gather: indices bytes - 4 2048
void gather(const int *R a, const int *R b, int *R c, long n) {
    for (long i = 0; i < n; i++) c[i] = b[a[i]];
}
// sparse: indices floats floats 4 2048
float sparse_dot(const int *a, const float *b, const float *c, long n) {
    float s = 0;
    for (long i = 0; i < n; i++) s += b[a[i]] * c[i];
    return s;
}
// translate: bytes bytes - 1 8192
void translate(const u8 *a, const u8 *b, u8 *c, long n) {
    for (long i = 0; i < n; i++) c[i] = b[a[i]];
}
// clip: floats - - 4 3072
void keep_negative(const float *R a, float *R b, void *c, long n) {
    for (long i = 0; i < n; i++) if (a[i] < 0) b[i] = a[i];
}
// update: bytes bytes - 4 3072
void add_where_odd(const int *R a, int *R b, void *c, long n) {
    for (long i = 0; i < n; i++) if (a[i] & 1) b[i] += a[i];
}
// axpy: floats floats - 4 3072
void axpy(const float *R a, float *R b, void *c, long n, float t) {
    for (long i = 0; i < n; i++) b[i] += t * a[i];
}
// dot: floats floats - 4 3072
float dot(const float *a, const float *b, void *c, long n) {
    float s = 0;
    for (long i = 0; i < n; i++) s += a[i] * b[i];
    return s;
}
// gemm: floats floats - 64 256
void gemm_tile(const float *R a, const float *R b, float *R c, long n) {
    typedef float row __attribute__((vector_size(32), aligned(4)));
    row s0 = {0}, s1 = {0}, s2 = {0}, s3 = {0}, s4 = {0}, s5 = {0}, s6 = {0}, s7 = {0};
    for (long k = 0; k < n; k++) {
        row x = *(row *)(a + 16 * k), y = *(row *)(a + 16 * k + 8);
        const float *f = b + 4 * k;
        s0 += f[0] * x; s1 += f[0] * y; s2 += f[1] * x; s3 += f[1] * y;
        s4 += f[2] * x; s5 += f[2] * y; s6 += f[3] * x; s7 += f[3] * y;
    }
    row *out = (row *)c;
    out[0] = s0; out[1] = s1; out[2] = s2; out[3] = s3; out[4] = s4; out[5] = s5; out[6] = s6; out[7] = s7;
}
// column: floats floats - 80 256
float gemm_column(const float *a, const float (*b)[20], void *c, long n) {
    float s = 0;
    for (long k = 0; k < n; k++) s += a[k] * b[k][0];
    return s;
}
// prefix: bytes - - 4 4096
void prefix_sum(volatile u32 *a, void *b, void *c, long n) {
    for (long i = 1; i < n; i++) a[i] += a[i - 1];
}
// forward: bytes - - 0 4096
u64 store_then_load(u8 *a, void *b, void *c, long n) {
    typedef uint16_t loose __attribute__((aligned(1), may_alias));
    u64 x = n;
    ROLLED for (long i = 0; i < n; i++) {
        *(volatile u64 *)a = x;
        x = *(volatile loose *)(a + 3);
    }
    return x;
}
// forward: bytes - - 0 4096
u64 narrow_then_wide(u8 *a, void *b, void *c, long n) {
    u64 x = n;
    ROLLED for (long i = 0; i < n; i++) {
        *(volatile u8 *)a = x;
        x = *(volatile u64 *)a;
    }
    return x;
}
// list: links - - 0 4096
u64 list_sum(const u64 *a, void *b, void *c, long n) {
    u64 s = 0;
    ROLLED for (long i = 0; i < n; i++) s += a[1], a = (const u64 *)a[0];
    return s;
}
// coin: - - - 0 4096
u64 coin_tosses(void *a, volatile u64 *b, void *c, long n) {
    u64 x = b[1];
    ROLLED for (long i = 0; i < n; i++) {
        x = x * 6364136223846793005 + 1442695040888963407;
        if (x >> 63) *b = x;
    }
    return b[1] = x;
}
