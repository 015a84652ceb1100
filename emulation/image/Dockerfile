# One image for every container of a lab, so that they share its pages in memory.
ARG BASE
FROM $BASE

COPY ca-bundle.crt requirements.txt /tmp/
RUN export DEBIAN_FRONTEND=noninteractive \
 && printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d \
 && apt-get update \
 && apt-get install -y --no-install-recommends \
      python3 python3-pip tini procps iproute2 nftables ethtool haproxy suricata fping curl openssl \
      openssh-server openssh-client nginx dnsmasq-base vsftpd inetutils-inetd inetutils-telnetd opensmtpd chrony \
      snmpd ngircd postgresql \
 && PIP_CERT=/tmp/ca-bundle.crt pip install --no-cache-dir --break-system-packages --ignore-installed \
      -r /tmp/requirements.txt \
 && apt-get purge -y --auto-remove python3-pip \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /tmp/* /etc/ssh/ssh_host_* /etc/ssl/private/*

# staff is the clients' account. guest may have the weak password, app runs the careless service, dba's password lies
# in that service's database, and deploy is the administrator that an escalation reaches. None of them is root.
RUN for user in staff guest app dba deploy; do \
      useradd --create-home --skel /dev/null --shell /bin/sh --gid users --password '*' $user \
      && install -d -o $user -m 700 /home/$user/.ssh || exit 1; done \
 && install -d -o app /home/app/plugins \
 && install -d -o postgres -g postgres /srv/postgresql \
 && pg_dropcluster --stop $(pg_lsclusters -h | cut -d' ' -f1,2) \
 && su postgres -c '/usr/lib/postgresql/*/bin/initdb -D /srv/postgresql -U staff -A trust --no-sync --wal-segsize=1 \
      -c listen_addresses=0.0.0.0 -c shared_buffers=4MB -c fsync=off -c autovacuum=off -c jit=off \
      -c unix_socket_directories= -c log_min_messages=fatal' \
 && echo 'host all all 10.70.0.0/15 trust' >> /srv/postgresql/pg_hba.conf \
 && mkdir -p /run/sshd /run/vsftpd/empty \
 && printf 'auth required pam_unix.so nodelay\naccount required pam_permit.so\n' > /etc/pam.d/vsftpd

COPY lab /etc/lab
COPY stoplab /opt/stoplab
RUN python3 -m compileall -q /opt/stoplab
ENV PYTHONPATH=/opt PYTHONUNBUFFERED=1 GRPC_ENABLE_FORK_SUPPORT=0 GRPC_VERBOSITY=ERROR
