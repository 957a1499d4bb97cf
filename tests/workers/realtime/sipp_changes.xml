<?xml version="1.0" encoding="UTF-8"?>
<!-- Sends early media, answers, refreshes the session with a re-INVITE and an UPDATE, and hangs up. -->
<scenario name="changes">
  <recv request="INVITE" rrs="true">
    <action>
      <ereg regexp=".*" search_in="hdr" header="From:" assign_to="caller"/>
      <ereg regexp="700" search_in="hdr" header="X-endpointing_ms:" check_it="true" assign_to="setting"/>
    </action>
  </recv>
  <send><![CDATA[
    SIP/2.0 183 Session Progress
    [last_Via:]
    [last_From:]
    [last_To:];tag=agent
    [last_Call-ID:]
    [last_CSeq:]
    Content-Type: application/sdp
    Content-Length: [len]

    v=0
    o=- 1 1 IN IP4 [media_ip]
    s=-
    c=IN IP4 [media_ip]
    t=0 0
    m=audio [media_port] RTP/AVP 0
  ]]></send>
  <pause milliseconds="300"/>
  <send retrans="500"><![CDATA[
    SIP/2.0 200 OK
    [last_Via:]
    [last_From:]
    [last_To:];tag=agent
    [last_Call-ID:]
    [last_CSeq:]
    [last_Record-Route:]
    Contact: <sip:agent@[local_ip]:[local_port];transport=[transport]>
    Content-Length: 0
  ]]></send>
  <recv request="ACK"/>
  <send retrans="500"><![CDATA[
    INVITE [next_url] SIP/2.0
    Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]
    [routes]
    Max-Forwards: 70
    From: <sip:agent@[local_ip]>;tag=agent
    To:[$caller]
    Call-ID: [call_id]
    CSeq: 1 INVITE
    Contact: <sip:agent@[local_ip]:[local_port];transport=[transport]>
    Content-Type: application/sdp
    Content-Length: [len]

    v=0
    o=- 1 2 IN IP4 [media_ip]
    s=-
    c=IN IP4 [media_ip]
    t=0 0
    m=audio [media_port] RTP/AVP 8 0
  ]]></send>
  <recv response="100" optional="true"/>
  <recv response="200">
    <action><ereg regexp="RTP/AVP 0" search_in="body" check_it="true" assign_to="codec"/></action>
  </recv>
  <send><![CDATA[
    ACK [next_url] SIP/2.0
    Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]
    [routes]
    Max-Forwards: 70
    From: <sip:agent@[local_ip]>;tag=agent
    To:[$caller]
    Call-ID: [call_id]
    CSeq: 1 ACK
    Content-Length: 0
  ]]></send>
  <send retrans="500"><![CDATA[
    UPDATE [next_url] SIP/2.0
    Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]
    [routes]
    Max-Forwards: 70
    From: <sip:agent@[local_ip]>;tag=agent
    To:[$caller]
    Call-ID: [call_id]
    CSeq: 2 UPDATE
    Content-Length: 0
  ]]></send>
  <recv response="200"/>
  <pause milliseconds="1000"/>
  <send retrans="500"><![CDATA[
    BYE [next_url] SIP/2.0
    Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]
    [routes]
    Max-Forwards: 70
    From: <sip:agent@[local_ip]>;tag=agent
    To:[$caller]
    Call-ID: [call_id]
    CSeq: 3 BYE
    Content-Length: 0
  ]]></send>
  <recv response="200"/>
  <Reference variables="setting,codec"/>
</scenario>
