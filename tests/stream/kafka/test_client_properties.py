import javaproperties
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from stoplab import StoplabError, launch
from stoplab.stream.kafka.access import LOGIN_MODULES, Access
from stoplab.stream.kafka.client_properties import load_access

JAVA = """# Required connection configs
bootstrap.servers=elsewhere.test:9092
security.protocol=SASL_SSL
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\
    username='lab' password='s3cret+/=';
sasl.mechanism=PLAIN
session.timeout.ms=45000
"""
LIBRDKAFKA = "security.protocol = sasl_ssl \nsasl.mechanisms=PLAIN\nsasl.username=lab\nsasl.password=s3cret+/=\n"
WORDS = st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1)


@pytest.mark.parametrize("text", [JAVA, LIBRDKAFKA, "\ufeff" + LIBRDKAFKA, JAVA.replace("\n", "\r\n")])
def test_files_as_clusters_hand_them_out(text, tmp_path):
    (tmp_path / "client.properties").write_bytes(text.encode())
    access = load_access("kafka:9093", tmp_path / "client.properties")
    assert access == Access("kafka:9093", tls=True, mechanism="PLAIN", username="lab", password="s3cret+/=")


@given(WORDS, WORDS, st.sampled_from(sorted(LOGIN_MODULES)), st.booleans(), st.booleans())
def test_any_login_survives_javas_form(tmp_path_factory, username, password, mechanism, tls, any_hostname):
    access = Access("kafka:9092", tls, "", any_hostname, mechanism, username, password)
    path = tmp_path_factory.getbasetemp() / "any.properties"
    path.write_text(javaproperties.dumps(access.for_java()))
    assert load_access("kafka:9092", path) == access


def test_a_whole_bundle_of_certificates_will_do(tmp_path):
    (tmp_path / "ca.pem").symlink_to(requests.certs.where())
    (tmp_path / "client.properties").write_text("security.protocol=SSL\nssl.ca.location=ca.pem")
    properties = load_access("kafka:9093", tmp_path / "client.properties").for_java()
    assert properties["ssl.truststore.certificates"].count("BEGIN CERTIFICATE") > 50


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("security.protocol", "security_protocol", "security.protocol must be one of"),
        ("sasl.mechanism=PLAIN", "sasl.mechanism=GSSAPI", "Choose from: PLAIN, SCRAM-SHA-256"),
        ("username=", "user=", "give a username and a password"),
        ("session.timeout.ms=45000", "ssl.truststore.location=absent.pem", "absent.pem: No such file"),
        ("session.timeout.ms=45000", "ssl.truststore.location=client.properties", "keytool"),
        ("session.timeout.ms=45000", "ssl.keystore.location=mine.jks", "client certificates are not supported"),
        ("session.timeout.ms=45000", r"ssl.truststore.location=C:\users\ca.pem", "each backslash twice"),
        ("45000", "0" * 2**20, "over the limit of 1 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_and_the_password_is_not(old, new, says, tmp_path):
    (tmp_path / "client.properties").write_text(JAVA.replace(old, new))
    with pytest.raises(StoplabError, match=says) as refusal:
        load_access("kafka:9093", tmp_path / "client.properties")
    assert "s3cret" not in str(refusal.value)


def test_settings_without_a_cluster_are_refused():
    with pytest.raises(StoplabError, match="Give its address with --cluster"):
        launch(kafka_config="client.properties")
