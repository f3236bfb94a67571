"""scrape.py URL [CERTIFICATE]

Reads the metrics with Prometheus's own strict parser, and prints the lot's counts.
"""

import json
import ssl
import sys
from urllib import request

from prometheus_client.openmetrics.parser import text_string_to_metric_families

url, *certificate = sys.argv[1:]
tls_context = ssl.create_default_context(cafile=certificate[0] if certificate else None)
opener = request.build_opener(request.ProxyHandler({}), request.HTTPSHandler(context=tls_context))
opener.addheaders = [("Accept", "application/openmetrics-text")]
text = opener.open(url + "metrics").read().decode()
families = {family.name: family for family in text_string_to_metric_families(text)}
assert all(name.startswith("seedsort_") for name in families)
counts = {
    sample.labels["fate"]: sample.value for sample in families["seedsort_lot_kernels"].samples
}
print(json.dumps({"kernels": sum(counts.values()), **counts}))
