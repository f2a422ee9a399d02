# One image for the head and the workers, so that a new node installs nothing.
# From the project's folder: docker build --file deploy/Dockerfile --tag REGISTRY/oodsweep:0.3.0 .
#
# The base has no CUDA, since torch brings its own. That is CUDA 13, which needs driver 580 or newer
# on the host.
FROM rayproject/ray:2.61.0-py311-cpu

ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_USAGE_STATS_ENABLED=0 \
    HF_HUB_DISABLE_TELEMETRY=1

WORKDIR /tmp/oodsweep
COPY --chown=ray:users . .
# boto3 is for Ray's autoscaler. The last step fails the build if torch and the note above disagree.
RUN pip install --no-cache-dir --constraint constraints.txt '.[deepspeed,postgres,s3]' boto3 \
    && python -c "import torch; assert torch.version.cuda.startswith('13.'), torch.version.cuda"
WORKDIR /home/ray
