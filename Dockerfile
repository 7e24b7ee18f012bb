# docker build -t attnserve:gpu .
# docker build -t attnserve:cpu --target cpu .
ARG BASE_IMAGE=python:3.11.13-slim-bookworm

# The optional secret gives pip a private CA without leaving it in a layer.
FROM ${BASE_IMAGE} AS requirements
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_CONSTRAINT=/source/constraints.txt
WORKDIR /source
COPY pyproject.toml constraints*.txt ./
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
    && python3 -m venv /tools && /tools/bin/pip install --upgrade setuptools \
    && python3 -m venv --without-pip /opt/attnserve \
    && python3 -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; print(*p['dependencies'], *p['optional-dependencies']['llm'], *p['optional-dependencies']['otel'], sep='\n')" \
       | grep -v onnxruntime > requirements.txt

FROM requirements AS cpu-dependencies
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
    && /tools/bin/pip --python /opt/attnserve/bin/python install -r requirements.txt onnxruntime

FROM requirements AS gpu-dependencies
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
    && /tools/bin/pip --python /opt/attnserve/bin/python install -r requirements.txt \
       -c constraints-cuda.txt 'onnxruntime-gpu[cuda,cudnn]'

# attnserve has a layer of its own, so a change to it leaves the dependencies' layer as it is.
FROM requirements AS package
COPY . .
RUN /tools/bin/pip install --no-deps --no-build-isolation --target /opt/package .

FROM ${BASE_IMAGE} AS runtime
# /models is deliberately not created. If it exists it was mounted, and then only it is served.
ENV PATH=/opt/attnserve/bin:/usr/local/bin:/usr/bin:/bin \
    PYTHONPATH=/opt/package \
    PYTHONUNBUFFERED=1 \
    ORT_DISABLE_TELEMETRY=1 \
    ATTNSERVE_HOST=0.0.0.0 \
    ATTNSERVE_PORT=8000 \
    ATTNSERVE_MOUNT=/models
RUN printf '#!/bin/sh\nexec /opt/attnserve/bin/python -m attnserve "$@"\n' > /usr/local/bin/attnserve \
    && chmod 755 /usr/local/bin/attnserve
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python", "-I", "-c", "import http.client as h, os, sys; host = os.environ['ATTNSERVE_HOST']; c = h.HTTPConnection({'0.0.0.0': '127.0.0.1', '::': '::1'}.get(host, host), int(os.environ['ATTNSERVE_PORT']), timeout=4); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["attnserve"]
CMD ["serve"]

FROM runtime AS cpu
COPY --from=cpu-dependencies /opt/attnserve /opt/attnserve
COPY --from=package /opt/package /opt/package

# The default target. It also starts without a GPU, and then says that it uses the CPU.
FROM runtime AS gpu
# The first two have NVIDIA's container runtime mount the GPUs and the driver's CUDA library;
# --gpus and Kubernetes narrow that to the ones they grant. Some clusters mount the driver under
# /usr/local/nvidia.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib
COPY --from=gpu-dependencies /opt/attnserve /opt/attnserve
COPY --from=package /opt/package /opt/package
