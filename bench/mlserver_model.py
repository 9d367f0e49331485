"""ONNX Runtime as a model of MLServer's. It runs in MLServer's own environment."""

from typing import Any

import onnxruntime
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class OnnxModel(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.settings.parameters.extra["threads"]
        self.session = onnxruntime.InferenceSession(self.settings.parameters.uri, options)
        self.names = [output.name for output in self.session.get_outputs()]
        return True

    async def predict(self, payload: Any) -> Any:
        arrays = self.session.run(None, {each.name: NumpyCodec.decode_input(each) for each in payload.inputs})
        outputs = list(map(NumpyCodec.encode_output, self.names, arrays))
        return InferenceResponse(model_name=self.name, outputs=outputs)
