"""sparkplug_host.py PORT: a Sparkplug host on paho and pysparkplug, with a persistent session.

Prints one JSON line per message. Each input line is a command for the node `g/n`, as the JSON
array [metric name, value, retain flag].
"""

import json
import sys
import threading
import time

import pysparkplug as sparkplug
from paho.mqtt import client as mqtt

DATA_TYPES = {bool: "BOOLEAN", int: "INT64", str: "STRING"}
births = {}
print_lock = threading.Lock()


def print_json(**fields):
    with print_lock:
        print(json.dumps(fields), flush=True)


def on_message(_client, _data, message):
    topic_parts, delivery_flags = (
        message.topic.split("/"),
        {"qos": message.qos, "retain": message.retain},
    )
    if topic_parts[0] == "seedsort":
        print_json(kind="lot", record=json.loads(message.payload), **delivery_flags)
    elif topic_parts[2] == "NDEATH":
        metric = sparkplug.NDeath.decode(message.payload).bd_seq_metric
        print_json(kind="NDEATH", metrics={metric.name: metric.value}, **delivery_flags)
    elif topic_parts[2] == "NBIRTH" or (topic_parts[2] == "NDATA" and births):
        if topic_parts[2] == "NBIRTH":
            payload = births[topic_parts[3]] = sparkplug.NBirth.decode(message.payload)
        else:
            payload = sparkplug.NData.decode(message.payload, birth=births[topic_parts[3]])
        birth = births[topic_parts[3]]
        assert all(metric.datatype == birth.get_dtype(metric.name) for metric in payload.metrics)
        assert all(abs(metric.timestamp / 1e3 - time.time()) < 60 for metric in payload.metrics)
        metrics = {metric.name: metric.value for metric in payload.metrics}
        print_json(kind=topic_parts[2], seq=payload.seq, metrics=metrics, **delivery_flags)


client = mqtt.Client("host", clean_session=False)
client.on_connect = lambda *_: client.subscribe([("spBv1.0/#", 1), ("seedsort/#", 1)])
client.on_subscribe = lambda *_: print_json(kind="ready")
client.on_message = on_message
client.reconnect_delay_set(0.1, 0.1)
client.connect("127.0.0.1", int(sys.argv[1]))
client.loop_start()
for line in sys.stdin:
    name, value, retain = json.loads(line)
    now = sparkplug.get_current_timestamp()
    metric = sparkplug.Metric(now, name, sparkplug.DataType[DATA_TYPES[type(value)]], value=value)
    payload = sparkplug.NCmd(now, (metric,)).encode(include_dtypes=True)
    client.publish("spBv1.0/g/NCMD/n", payload, qos=1, retain=retain).wait_for_publish()
    print_json(kind="sent")
