name: street
description: A mobile phone beside a road, with traffic and wind.
device: mobile
room: outdoors
noise: [street, wind]
snr_db: 10
codec: amr-nb
