"""Fails unless every library that the CUDA provider needs resolves, apart from the driver's.

The provider itself cannot be loaded without a driver. So this loads NVIDIA's libraries as
attnserve does, and then asks the loader for each of the provider's dependencies by name.
"""

import ctypes
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from attnserve._runtime.cuda import load_libraries

if complaint := load_libraries():
    sys.exit(complaint)
site = Path(sysconfig.get_path("platlib"))
provider = site / "onnxruntime/capi/libonnxruntime_providers_cuda.so"
names = set(re.findall(r"(\S+) =>", subprocess.check_output(["ldd", provider], text=True)))
# These it opens by name, when a model first needs them.
names = sorted(names - {"libcuda.so.1"} | {"libcudnn.so.9", "libcufft.so.12", "libnvrtc.so.13"})
# And cuDNN opens its own parts from its folder. The recurrent cells are in libcudnn_adv.
parts = sorted((site / "nvidia/cudnn/lib").glob("libcudnn_*.so.9"))
if not any("adv" in part.name for part in parts):
    sys.exit("cuDNN lacks libcudnn_adv.")
for library in (*names, *parts):
    try:
        ctypes.CDLL(str(library))
    except OSError as error:
        if "libcuda.so.1" not in str(error):
            sys.exit(str(error))
print(f"Resolved: {', '.join(names)}, and {len(parts)} parts of cuDNN.")
