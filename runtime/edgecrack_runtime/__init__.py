"""The code that runs on the device. It never imports torch.

A frame travels one way, and `pipeline.stream` runs each stage in its own thread:

1. `sources` decodes a video, images or a camera into frames. Video stays in its `yuv` planes.
2. `view` crops a frame to its region of interest, and tiles it if it is large.
3. `engines` preprocesses it as the model's `card` states, and predicts a mask.
4. `topology` measures the cracks in the mask.
5. `sinks` writes the CSV row, the mask and the overlay.

`graphs` adapts an ONNX file to each engine, and `gstreamer` reaches a Jetson's cameras and codecs.
"""

import os

# ONNX Runtime reads this as it loads, so it is set before anything can import it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
