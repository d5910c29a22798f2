// The fatbins beside this file are made from it, by the commands in ../test_fatbin.py.
__global__ void mix(float *x) {
#pragma unroll
    for (int i = 0; i < 80; i++) x[i] = x[i] * x[i + 1] + 1.0f;
}
