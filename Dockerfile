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
# Compile the kernels now, and not at each container's start. They suit this kind of processor only.
RUN smsfilter worker --compile-only
ENTRYPOINT ["smsfilter"]
CMD ["worker"]
