// Reads cases from a file, one a line: an instruction's number, then each lane's byte
// address (-1 for an idle lane). Launches one kernel a case, and prints its cycles an instruction.
#include <cstdio>

constexpr int WARPS = 16, REPEATS = 512;
struct Lanes { int address[32]; };

template <int OP> __device__ unsigned run(unsigned at) {
  unsigned a = 0, b = 0, c = 0, d = 0;
#define LOAD(text) asm volatile(text : "+r"(a), "+r"(b), "+r"(c), "+r"(d) : "r"(at) : "memory")
#define STORE(text) asm volatile(text :: "r"(at) : "memory")
  if (OP == 0) LOAD("ld.shared.u8 %0, [%4];");
  if (OP == 1) LOAD("ld.shared.u16 %0, [%4];");
  if (OP == 2) LOAD("ld.shared.u32 %0, [%4];");
  if (OP == 3) LOAD("ld.shared.v2.u32 {%0, %1}, [%4];");
  if (OP == 4) LOAD("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];");
  if (OP == 5) STORE("st.shared.u8 [%0], %0;");
  if (OP == 6) STORE("st.shared.u16 [%0], %0;");
  if (OP == 7) STORE("st.shared.u32 [%0], %0;");
  if (OP == 8) STORE("st.shared.v2.u32 [%0], {%0, %0};");
  if (OP == 9) STORE("st.shared.v4.u32 [%0], {%0, %0, %0, %0};");
  if (OP == 10) LOAD("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];");
  if (OP == 11) STORE("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%0, %0, %0, %0};");
  return a ^ b ^ c ^ d;
}

// `zero` hides from the compiler that every repeat has the same address.
template <int OP> __global__ void probe(Lanes lanes, unsigned zero, long long* out) {
  extern __shared__ __align__(1024) char buffer[];
  int address = lanes.address[threadIdx.x % 32];
  unsigned at = __cvta_generic_to_shared(buffer) + address, sum = 0;
  __syncthreads();
  long long start = clock64();
  if (address >= 0) {
#pragma unroll 8
    for (int i = 0; i < REPEATS; i++) sum += run<OP>(at + i * zero);
  }
  out[1 + threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x == 0) out[0] = clock64() - start;
}

int main(int, char** arguments) {
  FILE* cases = fopen(arguments[1], "r");
  void (*kernels[])(Lanes, unsigned, long long*) = {
      probe<0>, probe<1>, probe<2>, probe<3>, probe<4>,  probe<5>,
      probe<6>, probe<7>, probe<8>, probe<9>, probe<10>, probe<11>};
  long long *out, cycles;
  cudaMalloc(&out, (1 + 32 * WARPS) * sizeof *out);
  for (int op; fscanf(cases, "%d", &op) == 1;) {
    Lanes lanes;
    for (int& address : lanes.address)
      if (fscanf(cases, "%d", &address) != 1) return 2;
    kernels[op]<<<1, 32 * WARPS, 48 * 1024>>>(lanes, 0, out);
    if (cudaError_t error = cudaMemcpy(&cycles, out, sizeof cycles, cudaMemcpyDeviceToHost)) {
      fprintf(stderr, "%s\n", cudaGetErrorString(error));
      return 1;
    }
    printf("%f\n", double(cycles) / (WARPS * REPEATS));
  }
}
