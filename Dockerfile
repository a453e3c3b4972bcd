FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/tallystick \
    && /opt/tallystick/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim-bookworm
COPY --from=build /opt/tallystick /opt/tallystick
RUN useradd --uid 10001 tallystick && install -d -o tallystick -m 700 /var/lib/tallystick
ENV PATH=/opt/tallystick/bin:$PATH TALLYSTICK_HOME=/var/lib/tallystick
USER tallystick
WORKDIR /var/lib/tallystick
ENTRYPOINT ["tallystick"]
CMD ["worker"]
