<?xml version="1.0" encoding="utf-8"?>
<!-- The features of fake_camera.c, under the names that profiles/fx17.toml expects. Addresses below 0x1000 are Aravis's own. -->
<RegisterDescription ModelName="Fake" VendorName="Test" StandardNameSpace="GEV" SchemaMajorVersion="1" SchemaMinorVersion="1"
  SchemaSubMinorVersion="0" MajorVersion="1" MinorVersion="0" SubMinorVersion="0" xmlns="http://www.genicam.org/GenApi/Version_1_1">
  <Port Name="Device"/>
  <IntReg Name="Width"><Address>0x100</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="Height"><Address>0x1004</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="OffsetY"><Address>0x134</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="BinningHorizontal"><Address>0x108</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="BinningVertical"><Address>0x10c</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="GainRaw"><Address>0x110</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="MotorShutter_PulseFwd"><Address>0x1010</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="MotorShutter_PulseRev"><Address>0x1014</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="Format"><Address>0x128</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="Start"><Address>0x1000</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="Acquiring"><Address>0x124</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="Exposure"><Address>0x120</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="Period"><Address>0x1008</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="Triggered"><Address>0x100c</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="Source"><Address>0x304</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="RegionsOn"><Address>0x1018</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="MROI_Y"><Address>0x1100</Address><pIndex Offset="4">MROI_Index</pIndex><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <IntReg Name="MROI_H"><Address>0x1200</Address><pIndex Offset="4">MROI_Index</pIndex><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>NoCache</Cachable><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>
  <Integer Name="MROI_Index"><Value>0</Value><Min>0</Min><Max>31</Max></Integer>
  <Boolean Name="MROI_Enable"><pValue>RegionsOn</pValue><OnValue>1</OnValue><OffValue>0</OffValue></Boolean>
  <Command Name="AcquisitionStart"><pValue>Start</pValue><CommandValue>1</CommandValue></Command>
  <Command Name="AcquisitionStop"><pValue>Acquiring</pValue><CommandValue>0</CommandValue></Command>
  <Converter Name="ExposureTime"><FormulaTo>FROM</FormulaTo><FormulaFrom>TO</FormulaFrom><pValue>Exposure</pValue></Converter>
  <!-- Accepts any rate, and silently clamps it to 2,500. -->
  <Converter Name="AcquisitionFrameRate">
    <FormulaTo>(FROM &gt; 2500) ? 400 : (1000000.0 / FROM)</FormulaTo><FormulaFrom>1000000.0 / TO</FormulaFrom><pValue>Period</pValue>
  </Converter>
  <Enumeration Name="PixelFormat">
    <EnumEntry Name="Mono8"><Value>0x01080001</Value></EnumEntry>
    <EnumEntry Name="Mono12"><Value>0x01100005</Value></EnumEntry>
    <EnumEntry Name="Mono12p"><Value>0x010c0047</Value></EnumEntry>
    <EnumEntry Name="Mono12Packed"><Value>0x010c0006</Value></EnumEntry>
    <EnumEntry Name="Mono16"><Value>0x01100007</Value></EnumEntry>
    <pValue>Format</pValue>
  </Enumeration>
  <Enumeration Name="TriggerMode">
    <EnumEntry Name="Off"><Value>0</Value></EnumEntry>
    <EnumEntry Name="On"><Value>1</Value></EnumEntry>
    <pValue>Triggered</pValue>
  </Enumeration>
  <Enumeration Name="TriggerSource">
    <EnumEntry Name="Line0"><Value>0</Value></EnumEntry>
    <pValue>Source</pValue>
  </Enumeration>
</RegisterDescription>
