# From the top of the repository: docker build -f docs/examples/Dockerfile -t greeter:1 .
FROM debian:12-slim AS build
WORKDIR /src
COPY . .
RUN ./dev build && apt-get install -y --no-install-recommends dpkg-dev file \
    && cpack --config build/CPackConfig.cmake -G DEB -B /packages
RUN apt-get install -y --no-install-recommends /packages/libpodreg-dev_*.deb

WORKDIR /src/docs/examples
RUN protoc --cpp_out=. --grpc_out=. --plugin=protoc-gen-grpc=/usr/bin/grpc_cpp_plugin greeter.proto \
    && for program in greeter_server greeter_client; do \
      c++ -std=c++20 -O2 -o $program $program.cc greeter.pb.cc greeter.grpc.pb.cc \
        $(pkg-config --cflags --libs podreg-grpc) || exit; \
    done

FROM debian:12-slim
# The package brings the podreg command, and the shared libraries that the greeter needs too.
COPY --from=build /packages/podreg_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/podreg_*.deb \
    && rm -rf /var/lib/apt/lists/* /tmp/*.deb
COPY --from=build /src/docs/examples/greeter_server /src/docs/examples/greeter_client /usr/local/bin/
USER 65532
