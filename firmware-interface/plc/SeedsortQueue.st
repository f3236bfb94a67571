(* The PLC's side of seedsort's `modbus-queue` ejector, in IEC 61131-3 Structured Text.

   NO PLC COMPILER HAS CHECKED THIS BLOCK, and it has never run on a PLC. Test it with the air off.
   docs/firmware.md lists the checks that it has passed. docs/protocol.md is the specification.

   An assignment must truncate to the variable's width without a fault. Temporaries may be wider
   than their operands (64 bits in CODESYS on x64), so every sum or difference that can wrap is
   assigned to a UINT or UDINT before it is used.

   Call it once in every scan. Map Registers to 161 holding registers, from ejector.first_register. *)
FUNCTION_BLOCK SeedsortQueue
VAR_IN_OUT
    Registers : ARRAY[0..160] OF UINT;
END_VAR
VAR_INPUT
    NowUs : UDINT;          (* A free-running clock in microseconds, read in this scan *)
    Encoder : UDINT;        (* Counts up as the belt runs *)
    AirPressure, BeltRunning, Lamp, BinHasRoom, SlotPulse : BOOL;
END_VAR
VAR_OUTPUT
    Valve : ARRAY[0..31] OF BOOL;
    FeedPermit, ProductOk : BOOL;
END_VAR
VAR CONSTANT
    VALVES : UINT := 32;
    SLOTS : UINT := 64;     (* Must be a divisor of 65536 *)
    STATUS : UINT := 128;
    HALF : UDINT := 16#80000000;
END_VAR
VAR
    Session, Sequence, SeenSession, SeenSequence : UINT;
    Live, ByEncoder, Air : BOOL;
    LeaseUs, WatchdogUs, StallUs, StillUs, Furthest, LastUs : UDINT;
    Duty, Burst : LREAL;
    Heat : ARRAY[0..31] OF LREAL;
    Cool : ARRAY[0..31] OF BOOL;
    Orders, TestValve, NextBlast, Held, FirstReport, ReportCount : UINT;
    Pulses : UINT;
    PulseUs, PulseEncoder : UDINT;
    PulseBefore : BOOL;
    Used, Begun, Ending, Opened : ARRAY[0..63] OF BOOL;
    Id, FirstValve, LastValve : ARRAY[0..63] OF UINT;
    OpenAt, LastChance, CloseAt, DelayUs, OpensUs, ClosesUs : ARRAY[0..63] OF UDINT;
    Reports : ARRAY[0..63] OF UINT;
END_VAR
VAR_TEMP
    i, Slot, v, w, Length, Known, Outcome : UINT;
    Place, Elapsed, Most : UDINT;
    Difference, PastOpen, PastClose, UntilLastChance : UDINT;
    HeatLimit : LREAL;
    IsNew : BOOL;
END_VAR

(* Encoder and slot pulse. After Difference := a - b, Difference < HALF means a >= b modulo 2^32. *)
Elapsed := NowUs - LastUs;
LastUs := NowUs;
StillUs := MIN(StillUs + MIN(Elapsed, 1000000), 100000000);
Difference := Encoder - Furthest;
IF Difference > 0 AND Difference < HALF THEN
    Furthest := Encoder;
    StillUs := 0;
END_IF;
IF SlotPulse AND NOT PulseBefore THEN
    Pulses := Pulses + 1;
    PulseUs := NowUs;
    PulseEncoder := Encoder;
END_IF;
PulseBefore := SlotPulse;
Difference := NowUs - LeaseUs;
IF Difference < HALF THEN
    Live := FALSE;
END_IF;

(* A request is complete once the word after it repeats its sequence number. *)
IF Registers[0] = 2 THEN
    Length := 11 + 8 * MIN(Registers[10], 12);
ELSE
    Length := 9;
END_IF;
IsNew := (Registers[2] <> SeenSession OR Registers[3] <> SeenSequence)
    AND (Registers[Length] = Registers[3] OR Registers[1] <> 1);

IF IsNew AND Registers[1] = 1 THEN
    IF Registers[0] = 1 AND Registers[2] <> Session THEN
        Session := Registers[2];
        Sequence := Registers[3];
        ByEncoder := Registers[4] <> 0;
        WatchdogUs := UINT_TO_UDINT(Registers[5]) * 1000;
        Duty := UINT_TO_LREAL(Registers[6]) / 1000.0;
        Burst := UINT_TO_LREAL(Registers[7]) * 1000.0;
        StallUs := UINT_TO_UDINT(Registers[8]) * 1000;
        LeaseUs := NowUs + WatchdogUs;
        Furthest := Encoder;
        Live := TRUE;
        Orders := 0;
        TestValve := 16#FFFF;
        NextBlast := 0;
        Held := 0;
        FirstReport := 0;
        ReportCount := 0;
        FOR Slot := 0 TO SLOTS - 1 DO
            Used[Slot] := FALSE;
        END_FOR;
    ELSIF Registers[0] = 2 AND Live AND Registers[2] = Session THEN
        w := Registers[3] - Sequence;
        IF w > 0 AND w < 16#8000 THEN
            Sequence := Registers[3];
            LeaseUs := UINT_TO_UDINT(Registers[4]) * 65536 + UINT_TO_UDINT(Registers[5]);
            Most := NowUs + WatchdogUs;
            Difference := NowUs - LeaseUs;
            IF Difference < HALF THEN
                LeaseUs := NowUs;
            ELSE
                Difference := LeaseUs - Most;
                IF Difference < HALF THEN
                    LeaseUs := Most;
                END_IF;
            END_IF;
            Orders := Registers[6];
            TestValve := Registers[7];
            Known := Registers[8] - FirstReport;
            IF Known <= ReportCount THEN
                FirstReport := Registers[8];
                ReportCount := ReportCount - Known;
            END_IF;
            i := NextBlast - Registers[9];
            WHILE i < MIN(Registers[10], 12) AND Held + ReportCount < SLOTS DO
                Slot := 0;
                WHILE Used[Slot] DO
                    Slot := Slot + 1;
                END_WHILE;
                w := 11 + 8 * i;
                FirstValve[Slot] := Registers[w] / 256;
                LastValve[Slot] := Registers[w] MOD 256;
                OpenAt[Slot] := UINT_TO_UDINT(Registers[w + 1]) * 65536 + UINT_TO_UDINT(Registers[w + 2]);
                LastChance[Slot] := UINT_TO_UDINT(Registers[w + 3]) * 65536 + UINT_TO_UDINT(Registers[w + 4]);
                CloseAt[Slot] := UINT_TO_UDINT(Registers[w + 5]) * 65536 + UINT_TO_UDINT(Registers[w + 6]);
                DelayUs[Slot] := UINT_TO_UDINT(Registers[w + 7]) * 10;
                Id[Slot] := NextBlast;
                Used[Slot] := TRUE;
                Begun[Slot] := FALSE;
                Ending[Slot] := FALSE;
                Opened[Slot] := FALSE;
                NextBlast := NextBlast + 1;
                Held := Held + 1;
                i := i + 1;
            END_WHILE;
        END_IF;
    END_IF;
END_IF;

(* Duty limit. A closed valve may open only when Heat <= 0.75 * HeatLimit. *)
HeatLimit := Burst * (1.0 - Duty);
FOR v := 0 TO VALVES - 1 DO
    IF Valve[v] THEN
        Heat[v] := Heat[v] + UDINT_TO_LREAL(Elapsed) * (1.0 - Duty);
        Cool[v] := Heat[v] <= HeatLimit;
    ELSE
        Heat[v] := MAX(Heat[v] - UDINT_TO_LREAL(Elapsed) * Duty, 0.0);
        Cool[v] := Heat[v] <= 0.75 * HeatLimit;
    END_IF;
    Valve[v] := Live AND v = TestValve AND Cool[v];
END_FOR;

Air := Live AND Orders MOD 2 = 1;
FeedPermit := Live AND (Orders / 2) MOD 2 = 1;
ProductOk := Live AND (Orders / 4) MOD 2 = 1;
Place := SEL(ByEncoder, NowUs, Encoder);

(* Outcome codes: 0 fired, 1 late, 2 hot (duty limit), 3 refused, 4 pending. *)
FOR Slot := 0 TO SLOTS - 1 DO
    IF Used[Slot] THEN
        Outcome := 4;
        PastOpen := Place - OpenAt[Slot];
        PastClose := Place - CloseAt[Slot];
        UntilLastChance := LastChance[Slot] - Place;
        IF NOT Air OR LastValve[Slot] >= VALVES OR FirstValve[Slot] > LastValve[Slot] THEN
            Outcome := 3;
        ELSIF NOT Begun[Slot] AND PastOpen < HALF THEN
            IF UntilLastChance >= HALF OR PastClose < HALF THEN
                Outcome := 1;
            ELSE
                Begun[Slot] := TRUE;
                OpensUs[Slot] := NowUs + DelayUs[Slot];
            END_IF;
        END_IF;
        IF Outcome = 4 AND Begun[Slot] THEN
            IF NOT Ending[Slot] AND PastClose < HALF THEN
                Ending[Slot] := TRUE;
                ClosesUs[Slot] := NowUs + DelayUs[Slot];
            END_IF;
            Difference := NowUs - ClosesUs[Slot];
            IF Ending[Slot] AND Difference < HALF THEN
                Outcome := SEL(Opened[Slot], UINT#1, UINT#0);
            ELSE
                Difference := NowUs - OpensUs[Slot];
                Opened[Slot] := Opened[Slot] OR Difference < HALF;
                IF Opened[Slot] AND NOT (ByEncoder AND StillUs >= StallUs + DelayUs[Slot]) THEN
                    FOR v := FirstValve[Slot] TO LastValve[Slot] DO
                        IF NOT Cool[v] THEN
                            Outcome := 2;
                        END_IF;
                    END_FOR;
                    FOR v := FirstValve[Slot] TO LastValve[Slot] DO
                        Valve[v] := Valve[v] OR Outcome = 4;
                    END_FOR;
                END_IF;
            END_IF;
        END_IF;
        IF Outcome <> 4 THEN
            w := FirstReport + ReportCount;
            Reports[w MOD SLOTS] := Outcome * 4096 + Id[Slot] MOD 4096;
            ReportCount := ReportCount + 1;
            Held := Held - 1;
            Used[Slot] := FALSE;
        END_IF;
    END_IF;
END_FOR;

(* Status message. Its two sequence numbers are written last, so that a torn read never has both. *)
IF IsNew THEN
    SeenSession := Registers[2];
    SeenSequence := Registers[3];
    Registers[STATUS] := 3;
    Registers[STATUS + 1] := 1;
    Registers[STATUS + 2] := SeenSession;
    Registers[STATUS + 4] := BOOL_TO_UINT(Live AND SeenSession = Session);
    Registers[STATUS + 5] := VALVES;
    Registers[STATUS + 6] := UDINT_TO_UINT(NowUs / 65536);
    Registers[STATUS + 7] := UDINT_TO_UINT(NowUs MOD 65536);
    Registers[STATUS + 8] := UDINT_TO_UINT(Encoder / 65536);
    Registers[STATUS + 9] := UDINT_TO_UINT(Encoder MOD 65536);
    Registers[STATUS + 10] := UDINT_TO_UINT(PulseUs / 65536);
    Registers[STATUS + 11] := UDINT_TO_UINT(PulseUs MOD 65536);
    Registers[STATUS + 12] := UDINT_TO_UINT(PulseEncoder / 65536);
    Registers[STATUS + 13] := UDINT_TO_UINT(PulseEncoder MOD 65536);
    Registers[STATUS + 14] := Pulses;
    Registers[STATUS + 15] := BOOL_TO_UINT(AirPressure) + 2 * BOOL_TO_UINT(BeltRunning)
        + 4 * BOOL_TO_UINT(Lamp) + 8 * BOOL_TO_UINT(BinHasRoom) + 16 * BOOL_TO_UINT(SlotPulse);
    Registers[STATUS + 16] := NextBlast;
    Registers[STATUS + 17] := SLOTS - Held - ReportCount;
    Registers[STATUS + 18] := FirstReport;
    Registers[STATUS + 19] := MIN(ReportCount, 12);
    FOR i := 0 TO 11 DO
        w := FirstReport + i;
        Registers[STATUS + 20 + i] := Reports[w MOD SLOTS];
    END_FOR;
    Registers[STATUS + 32] := SeenSequence;
    Registers[STATUS + 3] := SeenSequence;
END_IF;
END_FUNCTION_BLOCK
