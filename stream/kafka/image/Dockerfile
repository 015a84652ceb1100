# Kafka and Spark in one image. `stoplab cluster build` supplies BASE, ca-bundle.crt and job/.
ARG BASE
FROM $BASE AS runtime
RUN apt-get update && apt-get install -y --no-install-recommends openjdk-21-jre-headless python3 \
    && apt-get clean && rm -rf /var/lib/apt/lists/*

FROM runtime AS download
WORKDIR /tmp
COPY ca-bundle.crt ./
# Java trusts only what update-ca-certificates hands it, one certificate a file.
RUN csplit -sz -f /usr/local/share/ca-certificates/host -b %03d.crt ca-bundle.crt '/BEGIN CERT/' '{*}' \
    && update-ca-certificates \
    && apt-get update && apt-get install -y --no-install-recommends maven python3-pip python3-setuptools
COPY download pom.xml ./
RUN ./download && rm -rf /tmp/* ~/.m2

FROM runtime
COPY --from=download /opt /opt
RUN useradd --uid 9092 --home-dir /var/lib/stream --create-home stream
ENV SPARK_HOME=/opt/spark PATH=/opt/spark/bin:$PATH
COPY etc /etc/stream
COPY bin /usr/local/bin
COPY job /opt/job
USER 9092
WORKDIR /var/lib/stream
RUN rehearse
