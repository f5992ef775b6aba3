# An image in which the scoring program can run. It holds detval and its compiled kernels, and nothing of the challenge.
FROM python:$python-slim

ENV NUMBA_CACHE_DIR=/opt/detval-kernels

COPY $wheel /tmp/

RUN pip install --no-cache-dir /tmp/$wheel && python -m detval.challenge.warm_up
