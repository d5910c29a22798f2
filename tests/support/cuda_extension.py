"""A two-file CUDAExtension that reports the torch whose headers it was compiled with."""

CUDA_EXTENSION = {
    "setup.py": """\
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="doubler",
    version="1.0",
    install_requires=["torch"],
    ext_modules=[CUDAExtension("doubler", ["binding.cpp", "kernel.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
""",
    "binding.cpp": """\
#include <ATen/cuda/CUDAContext.h>
#include <torch/python.h>
#include <torch/version.h>

void launch(float* data, int count, cudaStream_t stream);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("built_for", [] { return TORCH_VERSION; });
  module.def("double_", [](at::Tensor values) {
    launch(values.data_ptr<float>(), values.numel(), at::cuda::getCurrentCUDAStream());
  });
}
""",
    "kernel.cu": """\
__global__ void twice(float* data, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) data[i] *= 2;
}

void launch(float* data, int count, cudaStream_t stream) {
  twice<<<(count + 255) / 256, 256, 0, stream>>>(data, count);
}
""",
}
