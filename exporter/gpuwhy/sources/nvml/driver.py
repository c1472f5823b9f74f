"""Starts NVML and reads every GPU in isolation: https://docs.nvidia.com/deploy/nvml-api/"""

from collections.abc import Callable

import pynvml

from gpuwhy.model.gpu import Gpu, NvmlRequest
from gpuwhy.sources.host_reader import HostReader, SourceAbsentError, SourceError
from gpuwhy.sources.nvml.calls import as_text
from gpuwhy.sources.nvml.device import Device
from gpuwhy.sources.nvml.xid import XidWatch
from gpuwhy.sources.nvml_access import NO_GPU, NO_LIBRARY

_NO_DRIVER = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: NO_LIBRARY,
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "the NVIDIA driver is not loaded",
}
_ADVICE = {
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "; the driver was upgraded: drain the node, then reload it or reboot",
    pynvml.NVML_ERROR_UNKNOWN: "; a container that lost its GPUs must be restarted",
}


class Driver:
    def __init__(self, reader: HostReader, xids: XidWatch) -> None:
        self._reader, self._xids = reader, xids
        self._devices: dict[int, Device] = {}
        try:
            pynvml.nvmlInit()
            self._version = as_text(pynvml.nvmlSystemGetDriverVersion())
            self._count: int = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            if error.value in _NO_DRIVER:
                raise SourceAbsentError(_NO_DRIVER[error.value]) from None
            if error.value == pynvml.NVML_ERROR_NO_PERMISSION:
                raise PermissionError("NVML may not open /dev/nvidia*; give this user access") from None
            raise SourceError(f"NVML did not start: {error}{_ADVICE.get(error.value, '')}") from None
        if not self._count:
            raise SourceAbsentError(NO_GPU)

    def read(self, request: NvmlRequest, announce: Callable[[int], None]) -> tuple[Gpu, ...]:
        """Returns a reading for each requested GPU. One that fails or is skipped has only its index.

        If the request is `one_by_one`, `announce` is called with each GPU's index before that GPU is read.
        """
        indexes = [index for index in range(self._count) if request.only in (None, index)]
        wanted = [index for index in indexes if index not in request.skip]
        answers: dict[int, Gpu | Exception] = dict.fromkeys(indexes, SourceError("it crashes or blocks the library"))
        for batch in [[index] for index in wanted] if request.one_by_one else [wanted]:
            if request.one_by_one:
                announce(batch[0])
            answers |= self._reader.isolation(batch, lambda index: self._read_one(index, request))
        gpus = []
        for index, answer in answers.items():
            if isinstance(answer, Exception):
                # The log gets one line for the GPU instead of one for each call that failed.
                self._reader.withdraw(f"GPU {index} ")
                self._reader.report(f"GPU {index} is down", answer)
                gpus.append(Gpu(gpu=index, uuid=""))
            else:
                gpus.append(answer)
        return tuple(gpus)

    def _read_one(self, index: int, request: NvmlRequest) -> Gpu:
        # A device is kept only while it answers, so a failed handle is never used again.
        device = self._devices.pop(index, None) or Device(self._reader, index, self._version, self._xids)
        try:
            gpu = device.read(request)
        except Exception:
            device.close()
            raise
        self._devices[index] = device
        return gpu
