FROM python:3.13-slim AS build
COPY . /src
RUN python -m venv /opt/smsfilter \
    && /opt/smsfilter/bin/pip install --no-cache-dir -c /src/constraints.txt /src

FROM python:3.13-slim
COPY --from=build /opt/smsfilter /opt/smsfilter
ENV PATH=/opt/smsfilter/bin:$PATH NUMBA_CACHE_DIR=/home/smsfilter/kernels
RUN useradd --create-home --uid 10001 smsfilter
USER 10001
WORKDIR /home/smsfilter
# Compile the model's numba code while the image is built, so that containers start quickly.
# The compiled code suits only the kind of processor that built the image.
RUN smsfilter worker --compile-only
ENTRYPOINT ["smsfilter"]
CMD ["worker"]
