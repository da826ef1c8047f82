# From the top of the source: docker build -f packaging/Dockerfile -t chubby .
FROM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build/bin/chubby build/THIRD-PARTY-NOTICES.txt && packaging/image.sh build /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
ENV CHUBBY_DATA=/var/lib/chubby/data
ENV CHUBBY_CELL=unix:/var/lib/chubby/data/chubby.sock
USER 7470:7470
VOLUME /var/lib/chubby
EXPOSE 7470/tcp 7470/udp
ENTRYPOINT ["/usr/bin/chubby"]
