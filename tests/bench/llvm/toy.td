// A back end with a handful of instructions, on which llvm-tblgen takes a fraction of a second.
include "llvm/Target/Target.td"

def R0 : Register<"r0"> { let Namespace = "X86"; }
def GPR : RegisterClass<"X86", [i32], 32, (add R0)>;
def FeatureWide : SubtargetFeature<"wide", "HasWide", "true", "">;
def HasWide : Predicate<"Subtarget->hasWide()">;

class Foldable : SchedWrite { SchedWrite Folded; }
def WriteALULd : SchedWrite;
def WriteALU : Foldable { let Folded = WriteALULd; }
def WriteMulLd : SchedWrite;
def WriteMul : Foldable { let Folded = WriteMulLd; }
def WriteShift : SchedWrite;
def WriteCrypt : SchedWrite;
def WriteStore : SchedWrite;
def WriteSystem : SchedWrite;
def ReadAfterLd : SchedRead;

class Op<list<SchedReadWrite> RW> : Instruction {
  let Namespace = "X86";
  let OutOperandList = (outs GPR:$dst);
  let InOperandList = (ins GPR:$a, GPR:$b);
  let AsmString = NAME;
  let SchedRW = RW;
  let hasSideEffects = 0;
  let mayLoad = 0;
  let mayStore = 0;
}
foreach op = ["ADD", "SUB", "AND", "XOR"] in {
  def op#rr : Op<[WriteALU]>;
  let mayLoad = 1 in def op#rm : Op<[WriteALULd, ReadAfterLd]>;
}
let mayLoad = 1, mayStore = 1 in def ADDmr : Op<[WriteALULd, WriteStore]>;
def MULrr : Op<[WriteMul]>;
let AsmString = "MULrr", isCodeGenOnly = 1 in def MULrr_REV : Op<[WriteMul]>;
let mayLoad = 1 in def MULrm : Op<[WriteMulLd, ReadAfterLd]>;
foreach op = ["SHL", "SHR", "SAR", "ROL"] in def op#rr : Op<[WriteShift]>;
let Predicates = [HasWide] in
foreach op = ["SHL", "SHR", "SAR", "ROL"] in def W#op#rr : Op<[WriteShift]>;
foreach op = ["ENC", "DEC"] in def op#rr : Op<[WriteCrypt]>;
let mayLoad = 1 in def ENCrm : Op<[WriteCrypt, ReadAfterLd]>;
def WriteMask : SchedWrite;
let mayLoad = 1 in def GATHERrm : Op<[WriteALULd, WriteMask]>;
let hasSideEffects = 1 in def FENCE : Op<[WriteSystem]>;
def SINrr : Op<[WriteSystem]>;

include "X86ScheduleToy.td"

def : ProcessorModel<"toy", ToyModel, []>;
def : ProcessorModel<"lodger", ToyModel, []>;
def : Processor<"bare", NoItineraries, []>;
def ToyInstrInfo : InstrInfo;
def X86 : Target { let InstructionSet = ToyInstrInfo; }
